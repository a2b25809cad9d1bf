/* Included by the source that cffi generates, ahead of its wrappers. It changes them in three ways, and py_start makes
 * sure that the changes took effect.
 *
 * - They keep the GIL, so that the binding can read its arguments and then release the GIL once, around the work.
 * - They pass on an exception where they would have saved errno, which nothing here sets.
 * - An unsigned 64-bit parameter, which only py_object is, gets the argument itself. Passing its id() would do too, but
 *   after a model's step, making that number and reading it back takes as long as reading the row. */
#include "base/hot.h"
#include "binding/binding.h"

#undef Py_BEGIN_ALLOW_THREADS
#undef Py_END_ALLOW_THREADS
#define Py_BEGIN_ALLOW_THREADS
#define Py_END_ALLOW_THREADS

#undef _cffi_restore_errno
#undef _cffi_save_errno
#define _cffi_restore_errno()
#define _cffi_save_errno()                                                                                             \
    if (PyErr_Occurred()) return NULL

#undef _cffi_to_c_u64
#define _cffi_to_c_u64(argument) ((py_object)(argument))

HOT static PyObject *_cffi_f_py_sample(PyObject *self, PyObject *args);
HOT_IN(requests) static PyObject *_cffi_f_py_sample_with(PyObject *self, PyObject *args);
HOT_IN(requests) static PyObject *_cffi_f_py_sample_batch(PyObject *self, PyObject *args);
