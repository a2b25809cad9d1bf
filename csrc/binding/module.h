/* Included by the source that cffi generates, ahead of its wrappers. It changes them in two ways.
 *
 * They keep the GIL, so that the binding can read its arguments and release the GIL once, around the work.
 * py_start makes sure that this took effect. And they pass on an exception where they would have saved errno, which
 * nothing here sets. */
#include "binding/binding.h"

#undef Py_BEGIN_ALLOW_THREADS
#undef Py_END_ALLOW_THREADS
#undef _cffi_restore_errno
#undef _cffi_save_errno

#define Py_BEGIN_ALLOW_THREADS
#define Py_END_ALLOW_THREADS
#define _cffi_restore_errno()
#define _cffi_save_errno()                                                                                             \
    if (PyErr_Occurred()) return NULL
