/* A chain's lock is one word that names its owner. Nobody waits in here: Python does, where it can be interrupted. */
#include "binding/internal.h"

enum { FORK_SHIFT = 48 };

/* An owner is a thread's state, under the number of forks so far. One from before a fork is dead, unless it forked. */
static uint64_t forks, forker;

static uint64_t this_thread(void) {
    return forks << FORK_SHIFT | ((uintptr_t)PyThreadState_Get() & ((UINT64_C(1) << FORK_SHIFT) - 1));
}

void gates_forked(void) {
    forker = this_thread();
    forks = (forks + 1) % (1 << (64 - FORK_SHIFT));
}

HOT static py_locking lock(py_gate *gate, uint64_t me, bool has_waited) {
    uint64_t owner = shared_load(&gate->owner);
    if (owner && owner == forker) owner = forks << FORK_SHIFT | (forker << (64 - FORK_SHIFT) >> (64 - FORK_SHIFT));
    if (owner == me) return PY_HELD_BY_CALLER;
    bool is_free = !owner || owner >> FORK_SHIFT != forks;
    /* Giving way to a waiter keeps a thread that samples in a tight loop from starving it. */
    if (!is_free || (shared_load(&gate->wanted) && !has_waited)) return PY_HELD_BY_ANOTHER;
    return shared_replace(&gate->owner, owner, me) ? PY_LOCKED : PY_HELD_BY_ANOTHER;
}

HOT void gates_leave(py_gate *const *gates, int32_t count) {
    for (int32_t i = 0; i < count; i++) shared_store(&gates[i]->owner, 0);
}

HOT bool gates_enter(py_gate *const *gates, int32_t count) {
    uint64_t me = this_thread();
    for (int32_t i = 0; i < count; i++) {
        if (lock(gates[i], me, false) != PY_LOCKED) return gates_leave(gates, i), false;
        if (gates[i]->free_draws <= 0) return gates_leave(gates, i + 1), false;
    }
    return true;
}

HOT void gate_note(py_gate *gate, int32_t token) {
    gate->free_draws = has_id(gate->watched, token) ? 0 : gate->free_draws - 1;
}

static py_gate *gate_at(PyObject *addresses, Py_ssize_t index) {
    return PyLong_AsVoidPtr(PyTuple_GetItem(addresses, index));
}

/* The steps are built-in functions, so no second interrupt can land among them. */
static void undo(PyObject *steps) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    for (Py_ssize_t i = PyList_Size(steps) - 1; i >= 0; i--) {
        Py_XDECREF(PyObject_CallNoArgs(PyList_GetItem(steps, i)));
        PyErr_Clear();
    }
    PyErr_Restore(type, value, traceback);
}

py_locking py_locked(py_object call, bool may_reenter, bool has_waited) {
    PyObject *addresses = PyList_GetItem(object(call), 0), *steps = PyList_GetItem(object(call), 3);
    Py_ssize_t count = PyTuple_Size(addresses), held = 0;
    uint64_t me = this_thread();
    py_locking outcome = PY_LOCKED;
    /* All or none, so that two batches cannot wait for each other. */
    while (held < count && outcome == PY_LOCKED) {
        py_gate *gate = gate_at(addresses, held);
        outcome = lock(gate, me, has_waited);
        if (outcome != PY_HELD_BY_CALLER) shared_store(&gate->wanted, outcome == PY_HELD_BY_ANOTHER);
        held += outcome == PY_LOCKED;
    }
    if (outcome == PY_HELD_BY_CALLER && may_reenter) outcome = PY_LOCKED;
    if (outcome == PY_LOCKED) {
        PyObject *result = PyObject_CallObject(PyList_GetItem(object(call), 1), PyList_GetItem(object(call), 2));
        if (result) PyList_SetItem(object(call), 1, result);
        if (!result && steps != Py_None) undo(steps);
    }
    while (held--) shared_store(&gate_at(addresses, held)->owner, 0);
    return outcome;
}
