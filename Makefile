# make                  build/tarn
# make units            the cmocka programs, one for each tests/**/test_*.c
# make tools            the programs that Python tests drive, one for each tests/**/*_tool.c
# make VARIANT=asan     the same under ASan and UBSan, in build/asan; tsan likewise
# make VARIANT=fuzz fuzzers
# make install          into $(DESTDIR)$(PREFIX)
# make deb              build/tarn_VERSION_ARCH.deb
VERSION := 0.5.0
VARIANT ?=
OUT := build$(if $(VARIANT),/$(VARIANT))

PREFIX ?= /usr/local
# mount(8) looks for its helpers in /sbin only, so a system-wide install puts the link there.
HELPERDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),/sbin,$(PREFIX)/sbin)

PACKAGES := fuse3 libcurl libcrypto sqlite3 jansson expat libxxhash inih libzstd zlib \
            libdeflate liblz4 libbrotlidec libmicrohttpd libprotobuf-c libpq
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
            -Wvla -Wundef -Wno-format-truncation

# A sanitizer's report needs only line numbers, and -Og and -g1 each save a quarter of the build.
ifeq ($(VARIANT),)
CFLAGS ?= -O2 -g -fno-omit-frame-pointer -fstack-protector-strong -D_FORTIFY_SOURCE=2
# Every byte that is read is hashed there, and this makes it nearly three times as fast as libxxhash.
$(OUT)/obj/cache/piece.o $(OUT)/obj/cache/hash_avx2.o: override CFLAGS += -O3 -DXXH_INLINE_ALL
$(OUT)/obj/cache/hash_avx2.o: override CFLAGS += $(if $(filter x86_64%,$(shell $(CC) -dumpmachine)),-mavx2)
else ifeq ($(VARIANT),asan)
CFLAGS := -Og -g1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
else ifeq ($(VARIANT),tsan)
CFLAGS := -Og -g1 -fno-omit-frame-pointer -fsanitize=thread
else ifeq ($(VARIANT),fuzz)
override CC := clang
WARNINGS := -Wall -Werror
CFLAGS := -O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
else
$(error VARIANT is asan, tsan, fuzz or empty)
endif

# The test builds check invariants and the order of locks.
override CPPFLAGS += $(if $(VARIANT),-DTARN_CHECKS)

COMPILE_FLAGS := -std=c11 -pthread -I. -isystem build/generated -D_GNU_SOURCE \
                 -D_FILE_OFFSET_BITS=64 -DFUSE_USE_VERSION=314 -DTARN_VERSION='"$(VERSION)"' \
                 $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES)))
LIBS := -pthread -Wl,--as-needed $(shell pkg-config --libs $(PACKAGES)) -lsnappy -lm

find = $(sort $(shell find $(1) -name '$(2)'))
LAYERS := base backend table cache gc serve fs cli
SCHEMAS := $(call find,$(LAYERS),*.proto)
GENERATED := $(SCHEMAS:%.proto=build/generated/%.pb-c.c)
SOURCES := $(filter-out cli/main.c,$(call find,$(LAYERS),*.c))
TEST_SOURCES := $(call find,tests,*.c)
UNIT_SOURCES := $(call find,tests,test_*.c)
TOOL_SOURCES := $(call find,tests,*_tool.c)
FUZZ_SOURCES := $(call find,tests,fuzz_*.c)
SUPPORT_SOURCES := $(filter-out $(UNIT_SOURCES) $(TOOL_SOURCES) $(FUZZ_SOURCES),$(TEST_SOURCES))
# The fuzzers need less than half of all that.
ifeq ($(VARIANT),fuzz)
SOURCES := $(filter base/% backend/% table/% gc/model/% serve/s3/wire/% fs/write/entry.c cache/piece.c \
                    cache/hash_avx2.c cache/disk/folder.c cache/disk/block_file.c,$(SOURCES))
SUPPORT_SOURCES := $(filter tests/support/% tests/fuzz/%,$(SUPPORT_SOURCES))
endif
objects = $(patsubst %.c,$(OUT)/obj/%.o,$(1))

.PHONY: all units tools fuzzers generated compile-flags install deb clean
.SECONDARY:
.DELETE_ON_ERROR:
all: $(OUT)/tarn
units: $(UNIT_SOURCES:%.c=$(OUT)/%)
tools: $(TOOL_SOURCES:%.c=$(OUT)/%) $(OUT)/tests/table/toy/tarn
fuzzers: $(FUZZ_SOURCES:%.c=$(OUT)/%)
generated: $(GENERATED)

$(OUT)/tarn: $(OUT)/obj/cli/main.o $(OUT)/libtarn.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(OUT)/tests/%: $(OUT)/obj/tests/%.o $(OUT)/libsupport.a $(OUT)/libtarn.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(if $(filter fuzz,$(VARIANT)),-fsanitize=fuzzer) $(LDFLAGS) \
	    $(TEST_LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

# Tarn with the toy format: the same objects, and one more line in a copy of the registry.
$(OUT)/tests/table/toy/tarn: $(call objects,cli/main.c $(OUT)/toy_registry.c tests/table/toy/toy.c) \
                             $(OUT)/libtarn.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(OUT)/toy_registry.c: table/registry.c table/format.h
	@mkdir -p $(@D)
	sed '/^#define ALL_FORMATS/a FORMAT(toy) \\' $< >$@

$(OUT)/libtarn.a: $(call objects,$(SOURCES) $(GENERATED))
$(OUT)/libsupport.a: $(call objects,$(SUPPORT_SOURCES))
$(OUT)/libtarn.a $(OUT)/libsupport.a:
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) qcsT $@ $^

$(OUT)/obj/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(CC) $(COMPILE_FLAGS) $(CPPFLAGS) $(WARNINGS) $(CFLAGS) -MD -MP -c -o $@ $<

build/generated/%.pb-c.c: %.proto
	@mkdir -p build/generated
	protoc-c --c_out=build/generated $<

compile-flags:
	@printf '%s\n' $(COMPILE_FLAGS)

$(OUT)/tarn.1: $(OUT)/tarn packaging/tarn.1.in packaging/make-manual
	packaging/make-manual $< >$@

ROOT = $(DESTDIR)$(PREFIX)
install: $(OUT)/tarn $(OUT)/tarn.1
	install -D -m 755 $(OUT)/tarn "$(ROOT)/bin/tarn"
	install -D -m 644 $(OUT)/tarn.1 "$(ROOT)/share/man/man1/tarn.1"
	install -D -m 644 packaging/tarn.bash "$(ROOT)/share/bash-completion/completions/tarn"
	install -D -m 644 -t "$(ROOT)/share/doc/tarn" README.md CHANGELOG.md
	install -D -m 644 -t "$(ROOT)/share/doc/tarn/docs" docs/*.*
	install -D -m 644 packaging/alerts.yml "$(ROOT)/share/tarn/alerts.yml"
	sed 's|@BINDIR@|$(PREFIX)/bin|' packaging/tarn@.service.in | \
	    install -D -m 644 /dev/stdin "$(ROOT)/lib/systemd/system/tarn@.service"
	mkdir -p "$(DESTDIR)$(HELPERDIR)"
	ln -sf "$(PREFIX)/bin/tarn" "$(DESTDIR)$(HELPERDIR)/mount.tarn"

deb: $(OUT)/tarn $(OUT)/tarn.1
	rm -rf build/deb
	$(MAKE) install PREFIX=/usr DESTDIR=build/deb/debian/tarn
	packaging/make-deb $(VERSION)

clean:
	rm -rf build

-include $(patsubst %.o,%.d,$(call objects,$(SOURCES) $(TEST_SOURCES) cli/main.c))
