/* The shortest way from a user's arguments to a token. Whatever is unusual or doubtful is declined. */
#include "binding/internal.h"

/* The gate is held. Gives the token, or DECLINED. */
HOT static int32_t draw_one(py_gate *gate, const view *rows, int32_t row) {
    ps_chain_prefetch(gate->chain);
    ps_scratch *scratch = ps_chain_reserve(gate->chain) ? NULL : scratch_borrow();
    if (!scratch) return DECLINED;
    ps_draw draw = {.mask = NULL};
    PyThreadState *state = PyEval_SaveThread();
    ps_status status = ps_decide(&gate->chain, scratch, rows->items + row * rows->stride, 0, (int32_t)rows->width,
                                 (ps_dtype)rows->type, &draw, &(int32_t){0}, 1);
    PyEval_RestoreThread(state);
    scratch_return(scratch);
    if (status) return DECLINED;
    ps_commit(&gate->chain, &draw, 1, true, &(int64_t){0});
    gate_note(gate, draw.token);
    return draw.token;
}

HOT int32_t py_sample(py_object address, py_object logits) {
    PREFETCH_CODE(draws);
    py_gate *gate = PyLong_AsVoidPtr(object(address));
    int32_t token = DECLINED;
    view row;
    if (!view_open(&row, object(logits))) return DECLINED;
    if (holds_logits(&row) && row.height == 1 && gates_enter(&gate, 1)) {
        token = draw_one(gate, &row, 0);
        gates_leave(&gate, 1);
    }
    view_close(&row);
    return token;
}

/* Draws the batch if its gates let it. */
HOT_IN(requests) static bool draw_through_gates(batch *b, int32_t threads, bool accept, PyObject *out) {
    if (!gates_enter(b->gates, b->height)) return false;
    for (int32_t r = 0; r < b->height; r++) b->chains[r] = b->gates[r]->chain;
    ps_chain_prefetch(b->chains[0]);
    bool drawn = batch_draw(b, threads, accept, out).status == PS_OK;
    for (int32_t r = 0; drawn && accept && r < b->height; r++) gate_note(b->gates[r], b->draws[r].token);
    gates_leave(b->gates, b->height);
    return drawn;
}

/* Gives each row its mask. As many words as logits may be a 0 or 1 for each token, which Python looks into. */
HOT_IN(requests) static bool take_bitmasks(batch *b, PyObject *bitmasks, view *words) {
    if (bitmasks == Py_None) return true;
    if (!view_open(words, bitmasks)) return false;
    if (words->type != INT32_ITEMS || words->height != b->height || words->width == b->rows.width) return false;
    for (int32_t r = 0; r < b->height; r++) {
        const uint8_t *bits = (const uint8_t *)words->items + r * words->stride;
        b->masks[r] = (ps_mask){.stop = PS_MAX_WIDTH, .bits = bits, .byte_count = 4 * words->width};
        b->draws[r].mask = &b->masks[r];
    }
    return true;
}

/* -1 unless it is from 0 to `most`. */
static int32_t range_field(PyObject *range, PyObject **name, const char *text, int64_t most) {
    if (!*name && !(*name = PyUnicode_InternFromString(text))) return -1;
    PyObject *field = PyObject_GetAttr(range, *name);
    int overflow;
    long number = field ? PyLong_AsLongAndOverflow(field, &overflow) : -1;
    Py_XDECREF(field);
    return number >= 0 && number <= most ? (int32_t)number : -1;
}

/* Ids that may be a mask of the wrong type are left to Python. */
HOT_IN(requests) static bool take_allowed(batch *b, PyObject *allow, view *ids) {
    static PyObject *start, *stop, *step;
    if (allow == Py_None) return true;
    ps_mask *mask = b->masks;
    b->draws[0].mask = mask, mask->stop = PS_MAX_WIDTH;
    if (Py_TYPE(allow) == &PyRange_Type)
        return range_field(allow, &step, "step", 1) == 1 &&
               (mask->start = range_field(allow, &start, "start", b->rows.width)) >= 0 &&
               (mask->stop = range_field(allow, &stop, "stop", b->rows.width)) >= 0;
    if (!view_open(ids, allow) || ids->type != INT64_ITEMS || ids->height != 1) return false;
    if ((uintptr_t)ids->items % sizeof(int64_t)) return false;
    mask->ids = (const int64_t *)ids->items, mask->id_count = ids->width;
    /* A mask's entries take two values, so three that differ settle it. */
    int64_t first = mask->ids[0], middle = mask->ids[ids->width / 2], last = mask->ids[ids->width - 1];
    return first != middle && middle != last && last != first;
}

HOT_IN(requests)
int32_t py_sample_with(py_object gate, py_object logits, py_object allow, py_object bitmask, py_object deny, double u,
                       bool accept, int32_t top, bool raw, py_object out) {
    PREFETCH_CODE(requests), PREFETCH_CODE(draws);
    view row, words = {.keeper = NULL}, ids = {.keeper = NULL};
    if (object(deny) != Py_None || !view_open(&row, object(logits))) return DECLINED;
    if (!holds_logits(&row) || row.height != 1) return view_close(&row), DECLINED;
    batch b;
    int32_t token = DECLINED;
    if (batch_open(&b, row, top, raw) && take_bitmasks(&b, object(bitmask), &words) &&
        take_allowed(&b, object(allow), &ids)) {
        b.gates[0] = PyLong_AsVoidPtr(object(gate)), b.draws[0].has_u = u >= 0, b.draws[0].u = u;
        if (draw_through_gates(&b, 1, accept, top < 0 ? NULL : object(out))) token = b.draws[0].token;
    }
    view_close(&ids), view_close(&words), batch_close(&b);
    return token;
}

HOT_IN(requests) static bool find_gates(batch *b, PyObject *chains) {
    static PyObject *name;
    if (!name && !(name = PyUnicode_InternFromString("_gate_address"))) return false;
    for (int32_t r = 0; r < b->height; r++) {
        PyObject *address = PyObject_GetAttr(PyTuple_GetItem(chains, r), name);
        if (!address && PyErr_ExceptionMatches(PyExc_AttributeError)) PyErr_Clear();
        b->gates[r] = address && PyLong_CheckExact(address) ? PyLong_AsVoidPtr(address) : NULL;
        Py_XDECREF(address);
        if (!b->gates[r]) return false;
    }
    return true;
}

HOT_IN(requests)
int32_t py_sample_batch(py_object chains, py_object logits, py_object bitmasks, int32_t threads, int32_t top, bool raw,
                        py_object out) {
    PREFETCH_CODE(requests), PREFETCH_CODE(draws);
    view rows, words = {.dimensions = 2};
    if (!view_open(&rows, object(logits))) return DECLINED;
    if (!holds_logits(&rows) || !rows.is_batch_shaped || rows.height != PyTuple_Size(object(chains)) || !rows.height)
        return view_close(&rows), DECLINED;
    batch b;
    bool drawn = batch_open(&b, rows, top, raw) && find_gates(&b, object(chains)) &&
                 take_bitmasks(&b, object(bitmasks), &words) && words.dimensions == 2 &&
                 draw_through_gates(&b, threads, true, object(out));
    view_close(&words), batch_close(&b);
    return drawn ? 0 : DECLINED;
}

/* The gate is held. The guesses are a tuple of ints. */
static bool draw_while_guessed(py_gate *gate, const view *rows, PyObject *guesses, PyObject *out) {
    for (int32_t r = 0;; r++) {
        int32_t token = gate->free_draws > 0 ? draw_one(gate, rows, r) : DECLINED;
        if (token == DECLINED || !append_new(out, PyLong_FromLong(token))) return false;
        if (r + 1 == rows->height || token != PyLong_AsLong(PyTuple_GetItem(guesses, r))) return true;
        if (ps_chain_ends_at(gate->chain, token)) return true;
    }
}

int32_t py_verify(py_object address, py_object logits, py_object guesses, py_object out) {
    py_gate *gate = PyLong_AsVoidPtr(object(address));
    bool drawn = false;
    view rows;
    if (!view_open(&rows, object(logits))) return DECLINED;
    if (holds_logits(&rows) && rows.height == PyTuple_Size(object(guesses)) + 1 && gates_enter(&gate, 1)) {
        ps_state before;
        ps_chain_state(gate->chain, &before);
        drawn = draw_while_guessed(gate, &rows, object(guesses), object(out));
        if (!drawn) ps_chain_undo(gate->chain, &before), gate->free_draws = 0;
        gates_leave(&gate, 1);
    }
    view_close(&rows);
    return drawn ? 0 : DECLINED;
}
