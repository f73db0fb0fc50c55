/* The services' XML replies as a tree. Every function accepts a NULL element. */
#pragma once

#include "common/array.h"
#include "common/buffer.h"
#include "common/error.h"

struct xml {
    char *name;
    struct buffer text;
    bool encoded; /* has Azure's attribute Encoded="true" */
    struct xml *parent;
    ARRAY(struct xml *) children;
};

struct xml *xml_parse(struct bytes document, struct error *error);
void xml_free(struct xml *element);
/* The first element of that name at any depth below `element`, or NULL. */
struct xml *xml_find(const struct xml *element, const char *name);
/* Its text, or "". */
const char *xml_text(const struct xml *element, const char *name);
void xml_append_escaped(struct buffer *out, const char *text);
