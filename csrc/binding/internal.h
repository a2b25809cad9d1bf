/* What the binding's files share. Everything needs the GIL unless it says otherwise. */
#ifndef PS_BINDING_INTERNAL_H
#define PS_BINDING_INTERNAL_H

/* Here and not by flag: under this version Python.h leaves out headers that the code of an older cffi needs. */
#ifdef PS_STABLE_ABI
#define Py_LIMITED_API 0x030b0000
#endif
#include <Python.h>

#include "base/numbers.h"
#include "binding/binding.h"

enum { DECLINED = -1, MOST_THREADS = 256 };

ALWAYS_INLINE PyObject *object(py_object id) { return (PyObject *)id; }

/* Appends a new reference and gives it up. False with an exception set, also if the item is NULL. */
static inline bool append_new(PyObject *list, PyObject *item) {
    bool appended = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return appended;
}

/* ---- Words that threads share without the GIL ---- */

#ifdef _MSC_VER
ALWAYS_INLINE bool shared_replace(uint64_t *word, uint64_t old, uint64_t value) {
    return _InterlockedCompareExchange64((volatile __int64 *)word, value, old) == (__int64)old;
}
ALWAYS_INLINE uint64_t shared_load(uint64_t *word) { return *(volatile uint64_t *)word; }
ALWAYS_INLINE void shared_store(uint64_t *word, uint64_t value) {
    _InterlockedExchange64((volatile __int64 *)word, value);
}
#else
ALWAYS_INLINE bool shared_replace(uint64_t *word, uint64_t old, uint64_t value) {
    return __atomic_compare_exchange_n(word, &old, value, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED);
}
ALWAYS_INLINE uint64_t shared_load(uint64_t *word) { return __atomic_load_n(word, __ATOMIC_RELAXED); }
ALWAYS_INLINE void shared_store(uint64_t *word, uint64_t value) { __atomic_store_n(word, value, __ATOMIC_RELEASE); }
#endif

/* ---- gates.c ---- */

void gates_forked(void);
/* Locks them all if all are free and have a pass. */
bool gates_enter(py_gate *const *gates, int32_t count);
void gates_leave(py_gate *const *gates, int32_t count);
/* Counts a recorded token against the pass. */
void gate_note(py_gate *gate, int32_t token);

/* ---- arrays.c ---- */

/* The first three are the ps_dtypes. */
typedef enum { FLOAT32_ITEMS, FLOAT16_ITEMS, BFLOAT16_ITEMS, INT32_ITEMS, INT64_ITEMS, FLOAT64_ITEMS } item_type;

/* Rows of adjacent items in someone else's memory. */
typedef struct {
    const char *items;
    item_type type;
    int64_t height, width, stride; /* the stride is in bytes */
    int dimensions;
    bool is_batch_shaped; /* (B, V) or (B, 1, V), where otherwise (1, B, V) would do too */
    PyObject *keeper;     /* what view_close lets go of, or NULL */
} view;

bool arrays_start(void);
/* False for anything but a plain NumPy array or torch tensor of such rows. An interrupt may then be set. */
bool view_open(view *v, PyObject *array);
static inline void view_close(view *v) { Py_XDECREF(v->keeper); }
static inline bool holds_logits(const view *v) { return v->type <= BFLOAT16_ITEMS && v->width <= PS_MAX_WIDTH; }
/* A new NumPy vector, and where its items are. */
PyObject *vector_new(item_type type, int32_t count, void **items);
PyObject *vector_copied(item_type type, int32_t count, const void *items);
PyObject *vector_of_ids(int32_t count, const int32_t *ids);
/* From a Mask or None. It points into the Mask's arrays. */
bool mask_read(PyObject *mask, ps_mask *into);

/* ---- resources.c: none of these needs the GIL but threads_for ---- */

/* NULL if memory ran out. */
ps_scratch *scratch_borrow(void);
void scratch_return(ps_scratch *scratch);
/* -1 with an exception set. */
int32_t threads_for(int32_t height, int32_t width, int32_t most);
/* Runs the job here, and on up to `threads` - 1 others if they are quick enough to start. None runs after it returns.
 */
void run_together(void (*job)(void *), void *argument, int32_t threads);

/* ---- batch.c ---- */

/* One draw for each row. The caller fills in the chains, and the masks and draws where they are not plain. */
typedef struct {
    view rows;
    int32_t height, next_row;
    py_gate **gates;
    ps_chain **chains;
    ps_mask *masks;
    ps_draw *draws;
    ps_fault *faults;
    int64_t *tokens;
} batch;

/* Takes over the view. False with an exception set; batch_close follows either way. */
bool batch_open(batch *b, view rows, int32_t top, bool raw);
/* Moves every chain or none, and appends the results to `out` if that is not NULL. An exception may be set. */
ps_fault batch_draw(batch *b, int32_t threads, bool accept, PyObject *out);
void batch_close(batch *b);

#endif
