/* Reading NumPy arrays and torch tensors in place, and making NumPy arrays. */
#include "binding/internal.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

enum { MOST_DIMENSIONS = 3, NO_SUCH_TYPE = -1 };

static const int ITEM_SIZES[] = {[FLOAT32_ITEMS] = 4, [FLOAT16_ITEMS] = 2, [BFLOAT16_ITEMS] = 2,
                                 [INT32_ITEMS] = 4,   [INT64_ITEMS] = 8,   [FLOAT64_ITEMS] = 8};

static struct {
    PyTypeObject *array_type;
    PyObject *bfloat16[2], *tensor_type, *to_dlpack, *is_neg;
} known;

bool arrays_start(void) {
    if (_import_array() < 0) return false;
    known.array_type = &PyArray_Type;
    return true;
}

void py_know_bfloat16(py_object dtype) { known.bfloat16[known.bfloat16[0] != NULL] = Py_NewRef(object(dtype)); }

void py_know_tensors(py_object tensor_type, py_object to_dlpack) {
    if (!(known.is_neg = PyObject_GetAttrString(object(tensor_type), "is_neg"))) return;
    known.to_dlpack = Py_NewRef(object(to_dlpack));
    known.tensor_type = Py_NewRef(object(tensor_type));
}

/* At most one of the leading dimensions may be longer than 1. `unit` turns the strides into bytes. */
ALWAYS_INLINE bool take_shape(view *v, int type, int dimensions, const int64_t *shape, const int64_t *strides,
                              int64_t unit) {
    if (type == NO_SUCH_TYPE || dimensions < 1 || dimensions > MOST_DIMENSIONS || !v->items || !strides) return false;
    int last = dimensions - 1, rows = dimensions == 3 && shape[0] == 1;
    v->type = (item_type)type, v->dimensions = dimensions, v->width = shape[last];
    v->height = last ? shape[rows] : 1, v->stride = strides[rows] * unit;
    v->is_batch_shaped = dimensions == 2 || (dimensions == 3 && shape[1] == 1);
    bool is_adjacent = v->width == 1 || strides[last] * unit == ITEM_SIZES[type];
    return v->width > 0 && is_adjacent && (dimensions < 3 || rows || v->is_batch_shaped);
}

ALWAYS_INLINE int type_in_numpy(PyArrayObject *array) {
    PyObject *dtype = (PyObject *)PyArray_DESCR(array);
    int number = PyArray_TYPE(array);
    if (!PyArray_ISNOTSWAPPED(array)) return NO_SUCH_TYPE;
    if (number == NPY_FLOAT32) return FLOAT32_ITEMS;
    if (number == NPY_FLOAT16) return FLOAT16_ITEMS;
    if (dtype == known.bfloat16[0] || dtype == known.bfloat16[1]) return BFLOAT16_ITEMS;
    if (number == NPY_FLOAT64) return FLOAT64_ITEMS;
    return number == NPY_INT32 ? INT32_ITEMS : number == NPY_INT64 ? INT64_ITEMS : NO_SUCH_TYPE;
}

/* How DLPack describes a tensor. */
typedef struct {
    char *data;
    int32_t device_type, device_id, dimensions;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} dlpack_tensor;

static int type_in_dlpack(const dlpack_tensor *tensor) {
    enum { INTEGER = 0, FLOAT = 2, BFLOAT = 4, CPU = 1 };
    if (tensor->device_type != CPU || tensor->lanes != 1 || !tensor->data) return NO_SUCH_TYPE;
    switch (tensor->code << 8 | tensor->bits) {
    case FLOAT << 8 | 32:
        return FLOAT32_ITEMS;
    case FLOAT << 8 | 16:
        return FLOAT16_ITEMS;
    case BFLOAT << 8 | 16:
        return BFLOAT16_ITEMS;
    case INTEGER << 8 | 32:
        return INT32_ITEMS;
    case INTEGER << 8 | 64:
        return INT64_ITEMS;
    default:
        return NO_SUCH_TYPE;
    }
}

HOT_IN(requests) OUT_OF_LINE bool open_tensor(view *v, PyObject *tensor) {
    /* torch may leave a negation pending, which DLPack cannot express. */
    PyObject *is_negated = PyObject_CallFunctionObjArgs(known.is_neg, tensor, NULL);
    PyObject *capsule = is_negated == Py_False ? PyObject_CallFunctionObjArgs(known.to_dlpack, tensor, NULL) : NULL;
    const dlpack_tensor *t = capsule ? PyCapsule_GetPointer(capsule, "dltensor") : NULL;
    Py_XDECREF(is_negated);
    if (t) {
        v->items = t->data ? t->data + t->byte_offset : NULL;
        if (take_shape(v, type_in_dlpack(t), t->dimensions, t->shape, t->strides, t->bits / 8))
            return v->keeper = capsule, true;
    }
    Py_XDECREF(capsule);
    /* The careful way meets the same error, and has better words for it. */
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
    return false;
}

HOT bool view_open(view *v, PyObject *array) {
    v->keeper = NULL;
    if (Py_TYPE(array) != known.array_type)
        return (PyObject *)Py_TYPE(array) == known.tensor_type && open_tensor(v, array);
    PyArrayObject *a = (PyArrayObject *)array;
    v->items = PyArray_DATA(a);
    return take_shape(v, type_in_numpy(a), PyArray_NDIM(a), (const int64_t *)PyArray_DIMS(a),
                      (const int64_t *)PyArray_STRIDES(a), 1);
}

PyObject *vector_new(item_type type, int32_t count, void **items) {
    int number = type == INT32_ITEMS ? NPY_INT32 : type == INT64_ITEMS ? NPY_INT64 : NPY_FLOAT64;
    PyObject *vector = PyArray_SimpleNew(1, &(npy_intp){count}, number);
    if (vector) *items = PyArray_DATA((PyArrayObject *)vector);
    return vector;
}

PyObject *vector_copied(item_type type, int32_t count, const void *items) {
    void *copy;
    PyObject *vector = vector_new(type, count, &copy);
    if (vector && count) memcpy(copy, items, (size_t)count * (size_t)ITEM_SIZES[type]);
    return vector;
}

HOT_IN(requests) PyObject *vector_of_ids(int32_t count, const int32_t *ids) {
    void *wide;
    PyObject *vector = vector_new(INT64_ITEMS, count, &wide);
    for (int32_t i = 0; vector && i < count; i++) ((int64_t *)wide)[i] = ids[i];
    return vector;
}

/* An array's items and their size in bytes, or NULL for None. */
static const void *bytes_of(PyObject *array, int64_t *size) {
    if (array == Py_None) return NULL;
    *size = PyArray_NBYTES((PyArrayObject *)array);
    return PyArray_DATA((PyArrayObject *)array);
}

bool mask_read(PyObject *mask, ps_mask *into) {
    *into = (ps_mask){.stop = PS_MAX_WIDTH};
    if (mask == Py_None) return true;
    PyObject *bits, *ids;
    int overrides;
    if (!PyArg_ParseTuple(mask, "iiOOp", &into->start, &into->stop, &bits, &ids, &overrides)) return false;
    into->bits = bytes_of(bits, &into->byte_count), into->ids = bytes_of(ids, &into->id_count);
    into->id_count /= (int64_t)sizeof *into->ids, into->overrides = overrides;
    return true;
}
