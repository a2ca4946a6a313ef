/* Starting a program, and finding the file that an address is in. SPDX-License-Identifier: MIT-0 */
#include "shim.h"

#include <dlfcn.h>
#include <link.h>

typedef void Constructor(int, char **, char **);

int __libc_start_main(void *main, int argc, char **argv, Constructor *init, void *fini, void *loader_fini, void *stack);

static int take_first(struct dl_phdr_info *file, size_t size, void *result) {
    (void)size;
    struct dl_phdr_info *first = result;
    first->dlpi_addr = file->dlpi_addr;
    first->dlpi_phdr = file->dlpi_phdr;
    first->dlpi_phnum = file->dlpi_phnum;
    return 1;
}

/* The loader has run the program's DT_PREINIT_ARRAY, and will run its destructors. */
static void run_constructors(int argc, char **argv, char **environment) {
    struct dl_phdr_info program;
    dl_iterate_phdr(take_first, &program);
    Constructor *first = NULL, **others = NULL;
    size_t count = 0;
    for (int index = 0; index < program.dlpi_phnum; index++) {
        if (program.dlpi_phdr[index].p_type != PT_DYNAMIC)
            continue;
        for (ElfW(Dyn) *entry = (void *)(program.dlpi_addr + program.dlpi_phdr[index].p_vaddr); entry->d_tag; entry++) {
            if (entry->d_tag == DT_INIT)
                first = (Constructor *)(program.dlpi_addr + entry->d_un.d_ptr);
            else if (entry->d_tag == DT_INIT_ARRAY)
                others = (Constructor **)(program.dlpi_addr + entry->d_un.d_ptr);
            else if (entry->d_tag == DT_INIT_ARRAYSZ)
                count = entry->d_un.d_val / sizeof *others;
        }
    }
    if (first)
        first(argc, argv, environment);
    for (size_t index = 0; others && index < count; index++)
        others[index](argc, argv, environment);
}

/* From 2.34 on, programs pass no `init`, and glibc finds their constructors. Any glibc that gets one leaves that to it. */
static int shim___libc_start_main(
    void *main, int argc, char **argv, Constructor *init, void *fini, void *loader_fini, void *stack
) {
    return __libc_start_main(main, argc, argv, init ? init : run_constructors, fini, loader_fini, stack);
}
EXPORT(__libc_start_main);

struct search {
    uintptr_t address;
    struct dl_find_object *result;
};

static int describe_if_it_holds(struct dl_phdr_info *file, size_t size, void *state) {
    (void)size;
    struct search *search = state;
    uintptr_t start = UINTPTR_MAX, end = 0, frames = 0, dynamic = 0;
    int holds = 0; /* Not judged by `start` and `end`: other files may lie in the gaps of one that the kernel mapped. */
    for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++) {
        uintptr_t address = file->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_EH_FRAME)
            frames = address;
        if (segment->p_type == PT_DYNAMIC)
            dynamic = address;
        if (segment->p_type == PT_LOAD) {
            start = address < start ? address : start;
            end = address + segment->p_memsz;
            holds |= address <= search->address && search->address < end;
        }
    }
    if (!holds)
        return 0;
    /* The list cannot change while dl_iterate_phdr runs. */
    struct link_map *map = _r_debug.r_map;
    while (map && (uintptr_t)map->l_ld != dynamic)
        map = map->l_next;
    search->result->dlfo_flags = 0;
    search->result->dlfo_map_start = (void *)(start & -(uintptr_t)getpagesize());
    search->result->dlfo_map_end = (void *)end;
    search->result->dlfo_link_map = map;
    search->result->dlfo_eh_frame = (void *)frames;
    return 1;
}

/* GCC's unwinder calls this from release 12 on, so every file that links it statically does. */
static int shim__dl_find_object(void *, struct dl_find_object *);
IF_PRESENT(_dl_find_object);
static int shim__dl_find_object(void *address, struct dl_find_object *result) {
    if (real__dl_find_object)
        return real__dl_find_object(address, result);
    struct search search = {(uintptr_t)address, result};
    return dl_iterate_phdr(describe_if_it_holds, &search) ? 0 : -1;
}
EXPORT_RENAMED(_dl_find_object);
