/* The calls that Python makes while it holds the chains' locks, with arguments that it has checked. */
#include "binding/internal.h"

static ps_status reported(ps_fault fault, py_object out) {
    if (fault.status && !PyErr_Occurred()) append_new(object(out), Py_BuildValue("iL", fault.row, (long long)fault.id));
    return fault.status;
}

/* Python's checks hold unless another thread has reshaped the array since. */
static bool open_logits(view *rows, py_object logits, Py_ssize_t height) {
    if (view_open(rows, object(logits)) && holds_logits(rows) && rows->height == height) return true;
    PyErr_SetString(PyExc_ValueError, "The logits changed their shape or type during the call.");
    return false;
}

ps_status py_draw(py_object chains, py_object logits, py_object masks, py_object request, int32_t threads,
                  py_object out) {
    double u, coin;
    int accept, top, raw, token;
    view rows;
    if (!PyArg_ParseTuple(object(request), "dpipid", &u, &accept, &top, &raw, &token, &coin) ||
        !open_logits(&rows, logits, PyList_Size(object(chains))))
        return PS_OK;
    batch b;
    bool is_ready = batch_open(&b, rows, top, raw);
    for (int32_t r = 0; is_ready && r < b.height; r++) {
        ps_draw *draw = &b.draws[r];
        b.chains[r] = PyLong_AsVoidPtr(PyList_GetItem(object(chains), r));
        draw->has_u = u >= 0, draw->u = u, draw->has_coin = coin >= 0, draw->coin = coin;
        draw->has_token = token >= 0, draw->token = token, draw->mask = &b.masks[r];
        is_ready = mask_read(PyList_GetItem(object(masks), r), &b.masks[r]);
    }
    ps_status status = is_ready ? reported(batch_draw(&b, threads, accept, object(out)), out) : PS_OK;
    batch_close(&b);
    return status;
}

/* Runs ps_explain if there are reports to fill, and else ps_survive. */
static ps_status look(const ps_chain *chain, py_object logits, py_object mask, ps_report *reports, py_object out) {
    view row;
    ps_mask allowed;
    if (!mask_read(object(mask), &allowed) || !open_logits(&row, logits, 1)) return PS_OK;
    ps_scratch *scratch = scratch_borrow();
    if (!scratch) return reported((ps_fault){.status = PS_NO_MEMORY}, out);
    ps_row input = {row.items, (int32_t)row.width, (ps_dtype)row.type, &allowed};
    ps_survivors left;

    PyThreadState *state = PyEval_SaveThread();
    ps_status status =
        reports ? ps_explain(chain, scratch, &input, reports) : ps_survive(chain, scratch, &input, &left);
    PyEval_RestoreThread(state);

    if (status)
        reported(ps_scratch_fault(scratch), out);
    else if (!reports && append_new(object(out), vector_copied(INT32_ITEMS, left.count, left.ids)) &&
             append_new(object(out), vector_copied(FLOAT64_ITEMS, left.count, left.values)))
        append_new(object(out), Py_BuildValue("ddd", left.top, left.temperature, left.mass));
    scratch_return(scratch);
    return status;
}

ps_status py_survive(const ps_chain *chain, py_object logits, py_object mask, py_object out) {
    return look(chain, logits, mask, NULL, out);
}

ps_status py_explain(const ps_chain *chain, py_object logits, py_object mask, ps_report *reports, py_object out) {
    return look(chain, logits, mask, reports, out);
}

ps_status py_rank(int32_t *ids, double *values, int32_t count) {
    ps_scratch *scratch = scratch_borrow();
    if (!scratch) return PS_NO_MEMORY;
    PyThreadState *state = PyEval_SaveThread();
    ps_status status = ps_rank(scratch, ids, values, count);
    PyEval_RestoreThread(state);
    scratch_return(scratch);
    return status;
}

/* An exception stays set on this thread, and is raised once the core has returned. */
bool py_call_stage(void *function, int32_t position, const int32_t *ids, double *logits, int32_t count) {
    PyGILState_STATE before = PyGILState_Ensure();
    PyObject *id_copy = vector_of_ids(count, ids);
    PyObject *logit_copy = id_copy ? vector_copied(FLOAT64_ITEMS, count, logits) : NULL;
    PyObject *result = PyObject_CallFunction(function, "iNN", position, id_copy, logit_copy);
    view changed;
    bool fits = result && view_open(&changed, result) && changed.type == FLOAT64_ITEMS && changed.width == count;
    if (fits) memcpy(logits, changed.items, (size_t)count * sizeof *logits);
    if (result && !fits) PyErr_SetString(PyExc_ValueError, "A stage's logits changed their shape during the call.");
    Py_XDECREF(result);
    PyGILState_Release(before);
    return fits;
}
