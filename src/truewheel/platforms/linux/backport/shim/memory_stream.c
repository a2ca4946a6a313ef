/* fmemopen as POSIX describes it. Before 2.22, glibc's sought from the wrong end and refused an empty buffer.
 *
 * https://pubs.opengroup.org/onlinepubs/9699919799/functions/fmemopen.html
 * SPDX-License-Identifier: MIT-0
 */
#include "shim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct stream {
    char *bytes;
    size_t capacity;
    size_t length; /* Of the contents. */
    size_t position;
    int appends;
    char own_bytes[]; /* Used if the caller brings none. */
};

static size_t smaller(size_t one, size_t other) { return one < other ? one : other; }

static ssize_t read_stream(void *cookie, char *to, size_t size) {
    struct stream *stream = cookie;
    size = smaller(size, stream->length - smaller(stream->position, stream->length));
    memcpy(to, stream->bytes + stream->position, size);
    stream->position += size;
    return size;
}

static ssize_t write_stream(void *cookie, const char *from, size_t size) {
    struct stream *stream = cookie;
    size_t start = stream->appends ? stream->length : stream->position;
    int needs_terminator = !size || from[size - 1];
    if (size > stream->capacity - start && stream->position + needs_terminator >= stream->capacity) {
        errno = ENOSPC;
        return 0;
    }
    size = smaller(size, stream->capacity - start);
    memcpy(stream->bytes + start, from, size);
    stream->position = start + size;
    if (stream->position <= stream->length)
        return size;
    stream->length = stream->position;
    /* The terminator takes the place of the last byte if it must, though not in a stream that appends. */
    if (needs_terminator && (stream->length < stream->capacity || !stream->appends))
        stream->bytes[smaller(stream->length, stream->capacity - 1)] = 0;
    return size;
}

static int seek_stream(void *cookie, off64_t *offset, int whence) {
    struct stream *stream = cookie;
    size_t origin = whence == SEEK_END ? stream->length : whence == SEEK_CUR ? stream->position : 0;
    size_t target = origin + *offset; /* One before the start wraps round, and is too large. */
    if (target > stream->capacity)
        return fail(EINVAL);
    *offset = stream->position = target;
    return 0;
}

static int close_stream(void *cookie) {
    free(cookie);
    return 0;
}

static FILE *shim_fmemopen(void *buffer, size_t capacity, const char *mode) {
    if (mode[0] != 'r' && mode[0] != 'w' && mode[0] != 'a') {
        errno = EINVAL;
        return NULL;
    }
    if (capacity > (buffer ? -(uintptr_t)buffer : PTRDIFF_MAX)) {
        errno = buffer ? EINVAL : ENOMEM;
        return NULL;
    }
    struct stream *stream = calloc(1, sizeof *stream + (buffer ? 0 : capacity));
    if (!stream)
        return NULL;
    stream->bytes = buffer ? buffer : stream->own_bytes;
    stream->capacity = capacity;
    stream->appends = mode[0] == 'a';
    if (stream->appends)
        stream->length = stream->position = strnlen(stream->bytes, capacity);
    else if (mode[0] == 'r')
        stream->length = capacity;
    else if (mode[0] == 'w' && mode[1] == '+' && capacity)
        stream->bytes[0] = 0;
    FILE *file = fopencookie(stream, mode, (cookie_io_functions_t){read_stream, write_stream, seek_stream, close_stream});
    if (!file)
        free(stream);
    return file;
}
EXPORT(fmemopen);
