/* What all calls in the process share: scratch memory, and threads that help with batches. */
#include "binding/internal.h"

/* Waking a thread costs about as much as reading this many logits once. */
enum { LOGITS_WORTH_A_THREAD = 500000 };

typedef struct {
    uint64_t is_taken;
    PyThread_type_lock wake, done; /* both are held while it sleeps; NULL until its thread has started */
    void (*job)(void *);
    void *argument;
} worker;

/* The first that is free is taken, so there are only as many as calls have ever run at once. */
static uint64_t idle_scratches[MOST_THREADS];
static worker workers[MOST_THREADS];
static PyObject *count_cores;

void py_start(py_object cores) {
    PyGILState_STATE before = PyGILState_Ensure();
    if (before != PyGILState_LOCKED)
        PyErr_SetString(PyExc_ImportError, "pysample's core was built with a cffi that it does not support.");
    else if (arrays_start())
        count_cores = Py_NewRef(object(cores));
    PyGILState_Release(before);
}

void py_forked(void) {
    gates_forked();
    memset(workers, 0, sizeof workers);
    py_free_scratches(); /* their pages would be copied as soon as they were written */
}

HOT static ps_scratch *take_idle_scratch(void) {
    for (int i = 0; i < MOST_THREADS; i++) {
        uint64_t idle = shared_load(&idle_scratches[i]);
        if (idle && shared_replace(&idle_scratches[i], idle, 0)) return (ps_scratch *)(uintptr_t)idle;
    }
    return NULL;
}

HOT ps_scratch *scratch_borrow(void) {
    ps_scratch *scratch = take_idle_scratch();
    return scratch ? scratch : ps_scratch_new();
}

HOT void scratch_return(ps_scratch *scratch) {
    for (int i = 0; i < MOST_THREADS; i++)
        if (shared_replace(&idle_scratches[i], 0, (uintptr_t)scratch)) return;
    ps_scratch_free(scratch);
}

void py_free_scratches(void) {
    for (ps_scratch *scratch; (scratch = take_idle_scratch()) != NULL;) ps_scratch_free(scratch);
}

HOT_IN(requests) int32_t threads_for(int32_t height, int32_t width, int32_t most) {
    int64_t worthwhile = (int64_t)height * width / LOGITS_WORTH_A_THREAD;
    if (worthwhile < 2) return 1;
    if (!most) {
        PyObject *cores = PyObject_CallNoArgs(count_cores);
        if (!cores) return -1;
        most = (int32_t)PyLong_AsLong(cores);
        Py_DECREF(cores);
    }
    return min_int(min_int(most, MOST_THREADS), worthwhile < height ? (int32_t)worthwhile : height);
}

static void serve(void *self) {
    for (worker *w = self; PyThread_acquire_lock(w->wake, WAIT_LOCK); PyThread_release_lock(w->done))
        w->job(w->argument);
}

static bool start(worker *w) {
    PyThread_type_lock wake = w->wake = PyThread_allocate_lock(), done = w->done = PyThread_allocate_lock();
    if (wake && done && PyThread_acquire_lock(wake, WAIT_LOCK) && PyThread_acquire_lock(done, WAIT_LOCK) &&
        PyThread_start_new_thread(serve, w) != (unsigned long)-1)
        return true;
    if (wake) PyThread_free_lock(wake);
    if (done) PyThread_free_lock(done);
    w->wake = w->done = NULL;
    return false;
}

HOT_IN(requests) void run_together(void (*job)(void *), void *argument, int32_t threads) {
    worker *hired[MOST_THREADS];
    int32_t count = 0;
    for (worker *w = workers; w < workers + MOST_THREADS && count < threads - 1; w++) {
        if (!shared_replace(&w->is_taken, false, true)) continue;
        if (!w->wake && !start(w)) {
            shared_store(&w->is_taken, false);
            break;
        }
        w->job = job, w->argument = argument, hired[count++] = w;
        PyThread_release_lock(w->wake);
    }
    job(argument);
    while (count--) {
        /* One that has not woken yet need not. */
        if (!PyThread_acquire_lock(hired[count]->wake, NOWAIT_LOCK))
            PyThread_acquire_lock(hired[count]->done, WAIT_LOCK);
        shared_store(&hired[count]->is_taken, false);
    }
}

typedef struct {
    PyObject *function;
    unsigned long caller;
} python_job;

/* Signals are raised only on the main thread, so an exception matters only on the caller's. */
static void call_python(void *argument) {
    const python_job *job = argument;
    PyGILState_STATE before = PyGILState_Ensure();
    Py_XDECREF(PyObject_CallNoArgs(job->function));
    if (PyThread_get_thread_ident() != job->caller) PyErr_Clear();
    PyGILState_Release(before);
}

void py_run_together(py_object function, int32_t height, int32_t width, int32_t threads) {
    python_job job = {object(function), PyThread_get_thread_ident()};
    if ((threads = threads_for(height, width, threads)) < 0) return;
    PyThreadState *state = PyEval_SaveThread();
    run_together(call_python, &job, threads);
    PyEval_RestoreThread(state);
}
