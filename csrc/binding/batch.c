/* One draw for each of several rows: decided without the GIL, perhaps on several threads, and then committed. */
#include "binding/internal.h"

#include "base/carve.h"

static ps_logprobs room_for_logprobs(char **rest, int32_t top) {
    double *logprobs = carve(rest, (size_t)top * sizeof(double));
    return (ps_logprobs){.wanted = true, .leaders = {top, carve(rest, (size_t)top * sizeof(double)), logprobs}};
}

HOT_IN(requests) bool batch_open(batch *b, view rows, int32_t top, bool raw) {
    size_t height = (size_t)rows.height;
    top = min_int(top, (int32_t)rows.width);
    size_t fixed = sizeof(ps_draw) + sizeof(ps_mask) + sizeof(ps_fault) + sizeof(int64_t) + 2 * sizeof(void *);
    size_t leaders = (size_t)max_int(top, 0) * (1u + raw) * 2 * sizeof(double);
    char *rest = PyMem_Malloc(height * (fixed + leaders));
    *b = (batch){.rows = rows, .height = (int32_t)height};
    if (!rest) return PyErr_NoMemory(), false;
    memset(rest, 0, height * fixed);
    b->draws = carve(&rest, height * sizeof *b->draws);
    b->masks = carve(&rest, height * sizeof *b->masks);
    b->faults = carve(&rest, height * sizeof *b->faults);
    b->tokens = carve(&rest, height * sizeof *b->tokens);
    b->gates = carve(&rest, height * sizeof *b->gates);
    b->chains = carve(&rest, height * sizeof *b->chains);
    for (size_t r = 0; top >= 0 && r < height; r++) {
        b->draws[r].final = room_for_logprobs(&rest, top);
        if (raw) b->draws[r].raw = room_for_logprobs(&rest, top);
    }
    return true;
}

HOT_IN(requests) void batch_close(batch *b) {
    PyMem_Free(b->draws);
    view_close(&b->rows);
}

/* Until no row is left or one is bad. Rows are handed out in order, so the first bad one is always met. */
HOT_IN(requests) static void decide_rows(void *argument) {
    batch *b = argument;
    ps_scratch *scratch = scratch_borrow();
    if (!scratch) return;
    if (ps_decide(b->chains, scratch, b->rows.items, b->rows.stride, (int32_t)b->rows.width, (ps_dtype)b->rows.type,
                  b->draws, &b->next_row, b->height)) {
        ps_fault fault = ps_scratch_fault(scratch);
        b->faults[fault.row] = fault;
    }
    scratch_return(scratch);
}

static PyObject *logprob_fields(const ps_draw *draw) {
    ps_leaders final = draw->final.leaders, raw = draw->raw.leaders;
    PyObject *ids = vector_of_ids(final.count, final.ids);
    PyObject *logprobs = ids ? vector_copied(FLOAT64_ITEMS, final.count, final.logprobs) : NULL;
    if (!logprobs || !draw->raw.wanted) return Py_BuildValue("idNN", draw->token, draw->final.logprob, ids, logprobs);
    PyObject *raw_ids = vector_of_ids(raw.count, raw.ids);
    PyObject *raw_logprobs = raw_ids ? vector_copied(FLOAT64_ITEMS, raw.count, raw.logprobs) : NULL;
    return Py_BuildValue("idNNdNN", draw->token, draw->final.logprob, ids, logprobs, draw->raw.logprob, raw_ids,
                         raw_logprobs);
}

/* The results are made before the chains move, because making them can fail. The commit fills in the tokens. */
static bool make_results(batch *b, PyObject *out, void **tokens) {
    if (!b->draws[0].final.wanted) return append_new(out, vector_new(INT64_ITEMS, b->height, tokens));
    for (int32_t r = 0; r < b->height; r++)
        if (!append_new(out, logprob_fields(&b->draws[r]))) return false;
    return true;
}

HOT_IN(requests) ps_fault batch_draw(batch *b, int32_t threads, bool accept, PyObject *out) {
    const ps_fault failed = {.status = PS_NO_MEMORY};
    if ((threads = threads_for(b->height, (int32_t)b->rows.width, threads)) < 0) return failed;
    for (int32_t r = 0; r < b->height; r++)
        if (ps_chain_reserve(b->chains[r])) return failed;

    PyThreadState *state = PyEval_SaveThread();
    run_together(decide_rows, b, threads);
    PyEval_RestoreThread(state);

    for (int32_t r = 0; r < b->height; r++)
        if (b->faults[r].status) return b->faults[r];
    void *tokens = b->tokens;
    if (b->next_row < b->height || (out && !make_results(b, out, &tokens))) return failed;
    ps_commit(b->chains, b->draws, b->height, accept, tokens);
    return (ps_fault){.status = PS_OK};
}
