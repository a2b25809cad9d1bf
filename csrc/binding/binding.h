/* What Python calls through cffi beside the core itself. cffi reads its declarations from here too.
 *
 * A call into C cannot be interrupted, so whatever must be paired is paired in here: taking and releasing a chain's
 * lock, borrowing and returning scratch memory, starting and joining threads. These functions are entered with the GIL
 * (see module.h), may raise, and release the GIL while a row is read. A chain changes only while the GIL is held, so a
 * fork never finds one half changed. */
#ifndef PS_BINDING_H
#define PS_BINDING_H

#include "pysample.h"

/* A Python object, which the caller passes as it is (see module.h). Results that are objects are appended to the
 * list `out`. */
typedef uintptr_t py_object;

/* ---- Setting up ---- */

/* `cores` is a function that gives the number of cores to use. */
void py_start(py_object cores);
/* Call in a forked child, where the other threads are gone. */
void py_forked(void);
/* Arrays of this NumPy dtype hold bfloat16. There is room for two. */
void py_know_bfloat16(py_object dtype);
void py_know_tensors(py_object tensor_type, py_object to_dlpack);
/* Gives back the scratch memory that no call is using. */
void py_free_scratches(void);

/* ---- Gates ---- */

/* A chain's lock, and its pass: the permission to draw without asking Python first. */
typedef struct {
    uint64_t owner, wanted;
    ps_chain *chain;
    int32_t free_draws; /* 0 where there is no pass */
    ps_ids watched;     /* drawing one of these ends the pass */
} py_gate;

typedef enum { PY_LOCKED, PY_HELD_BY_ANOTHER, PY_HELD_BY_CALLER } py_locking;

/* `call` is a list: the gates' addresses, a function, its arguments, and a list of steps that undo its work or None.
 * Takes every lock or none, and with them replaces the function by its result. If it raises, the steps are called, last
 * first. `may_reenter` is for one gate. A caller that `has_waited` goes ahead of others who want the lock. */
py_locking py_locked(py_object call, bool may_reenter, bool has_waited);

/* ---- Direct draws ----
 * They take arguments as users give them, and the locks themselves. They decline, with -1 and nothing changed, unless
 * every chain has a pass, the arguments are of the usual kinds and all goes well. Python then takes the careful way,
 * which converts, waits and words the errors. A negative `top` asks for no logprobs, and a negative `u` for the
 * chain's own number. A gate is given by its address. */

int32_t py_sample(py_object gate, py_object logits);
/* `out` gets the fields of a Logprobs. */
int32_t py_sample_with(py_object gate, py_object logits, py_object allow, py_object bitmask, py_object deny, double u,
                       bool accept, int32_t top, bool raw, py_object out);
/* `chains` is a tuple of SamplerChains, and `threads` 0 for the default. `out` gets an array of the tokens, or the
 * fields of each row's Logprobs. */
int32_t py_sample_batch(py_object chains, py_object logits, py_object bitmasks, int32_t threads, int32_t top, bool raw,
                        py_object out);
/* `out` gets each token recorded. */
int32_t py_verify(py_object gate, py_object logits, py_object guesses, py_object out);

/* ---- Calls under py_locked ----
 * They take what pysample.inputs and engines.base describe: rows, masks and a request. After a fault, `out` ends with
 * its row and id. */

/* `chains` is a list of their addresses, and `masks` has an entry for each. Moves all or none. `out` as above. */
ps_status py_draw(py_object chains, py_object rows, py_object masks, py_object request, int32_t threads, py_object out);
/* `out` gets the ids, the values, and a tuple of the top, the temperature and the mass. */
ps_status py_survive(const ps_chain *chain, py_object logits, py_object mask, py_object out);
/* ps_rank, with a borrowed scratch. It needs no lock. */
ps_status py_rank(int32_t *ids, double *values, int32_t count);
ps_status py_explain(const ps_chain *chain, py_object logits, py_object mask, ps_report *reports, py_object out);
/* A ps_user_stage whose context is a Python function of the position, ids and logits. It returns float64 logits. */
bool py_call_stage(void *function, int32_t position, const int32_t *ids, double *logits, int32_t count);
/* Calls the function on as many threads as a batch of this size would use, and waits for them all. */
void py_run_together(py_object function, int32_t height, int32_t width, int32_t threads);

#endif
