# Builds the core with the programs that test it. Each set of flags needs its own OUT.
#   make -C tests/native replay [CC=clang OUT=...]
#   make -C tests/native fuzz

ROOT := $(abspath ../..)
PYTHON ?= python3
SHIPPED_FLAGS := $(shell cd $(ROOT) && $(PYTHON) -c 'import setup; print(*setup.GCC_FLAGS)')
$(if $(SHIPPED_FLAGS),,$(error $(PYTHON) needs setuptools, to read the compiler's flags from setup.py))
WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Werror \
	-Wconversion -Wno-float-conversion -Wno-enum-conversion
FLAGS = $(SHIPPED_FLAGS) $(WARNINGS) -I$(ROOT)/csrc $(EXTRA_FLAGS)

ifeq ($(MAKECMDGOALS),fuzz)
CC := clang
OUT ?= $(ROOT)/build/fuzz
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -gline-tables-only
# Coverage guides by the core alone. Traced comparisons would slow the kernels several times over, and unrolled
# they take minutes to compile.
CORE_FLAGS := $(SANITIZERS) -DPS_CHECKED -O1 -DKEEP_LOOPS_ROLLED= -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp \
	-finstrument-functions-after-inlining
else
OUT ?= $(ROOT)/build/replay
endif

CORE := $(patsubst $(ROOT)/%.c,$(OUT)/%.o,$(filter-out $(ROOT)/csrc/binding/%,$(wildcard $(ROOT)/csrc/*/*.c)))
SCENARIO := $(patsubst %,$(OUT)/%.o,scenario settings rows traps)
HEADERS := $(wildcard *.h simde/*.h $(ROOT)/csrc/*.h $(ROOT)/csrc/*/*.h $(ROOT)/csrc/*/*/*.h)

.PHONY: replay replay-simde fuzz
replay: $(OUT)/replay
replay-simde: $(OUT)/replay-simde
fuzz: $(OUT)/fuzz

$(OUT)/replay: $(OUT)/replay.o $(SCENARIO) $(CORE)
	$(CC) $(EXTRA_FLAGS) $^ -lm -o $@

# The AVX-512 kernels, without their target pragma, also take the portable ones' place. So every x86 CPU offers them.
$(OUT)/replay-simde: $(OUT)/replay.o $(SCENARIO) $(OUT)/simde.o $(filter-out %/portable.o %/avx512.o,$(CORE))
	$(CC) $^ -Wl,--defsym=portable_kernels=avx512_kernels -lm -o $@

$(OUT)/fuzz: $(OUT)/fuzz.o $(SCENARIO) $(CORE)
	$(CC) $(SANITIZERS) -fsanitize=fuzzer $^ -lm -o $@

$(OUT)/csrc/%.o: $(ROOT)/csrc/%.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(CORE_FLAGS) -c $< -o $@

$(OUT)/%.o: %.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -g -c $< -o $@

$(OUT)/simde.o: $(ROOT)/csrc/simd/avx512.c $(HEADERS)
	@mkdir -p $(@D)
	sed '/^#pragma/d' $< | $(CC) $(SHIPPED_FLAGS) -O1 -Wno-psabi -DKEEP_LOOPS_ROLLED -Isimde -I$(ROOT)/csrc -xc -c - -o $@

# Only for its warnings: the Python tests run it.
.PHONY: binding
binding:
	$(CC) $(FLAGS) -fsyntax-only -DPS_STABLE_ABI $(wildcard $(ROOT)/csrc/binding/*.c) \
		$(shell $(PYTHON) -c 'import numpy, sysconfig; print("-isystem", numpy.get_include(), "-isystem", sysconfig.get_path("include"))')
