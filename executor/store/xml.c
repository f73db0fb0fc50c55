#include "executor/store/xml.h"

#include <expat.h>

#define XML_DEPTH_MAX 32

struct builder {
    XML_Parser parser;
    struct xml *root, *open;
    int depth;
};

static void on_start(void *context, const char *name, const char **attributes) {
    struct builder *builder = context;
    struct xml *element = NEW(struct xml);
    element->name = xstrdup(name);
    element->parent = builder->open;
    for (; attributes[0] != NULL; attributes += 2)
        element->encoded |= !strcmp(attributes[0], "Encoded") && !strcmp(attributes[1], "true");
    if (builder->open != NULL)
        array_push(&builder->open->children, element);
    else
        builder->root = element;
    builder->open = element;
    if (++builder->depth > XML_DEPTH_MAX)
        XML_StopParser(builder->parser, XML_FALSE);
}

static void on_end(void *context, const char *name) {
    (void)name;
    struct builder *builder = context;
    builder->open = builder->open->parent;
    builder->depth--;
}

static void on_text(void *context, const char *text, int size) {
    buffer_append(&((struct builder *)context)->open->text, text, (size_t)size);
}

struct xml *xml_parse(struct bytes document, struct error *error) {
    /* S3 sends spaces while it completes an upload, and XML allows none before its declaration. */
    while (document.size > 0 && document.data[0] <= ' ')
        document = (struct bytes){document.data + 1, document.size - 1};
    struct builder builder = {.parser = XML_ParserCreate(NULL)};
    XML_SetUserData(builder.parser, &builder);
    XML_SetElementHandler(builder.parser, on_start, on_end);
    XML_SetCharacterDataHandler(builder.parser, on_text);
    if (XML_Parse(builder.parser, (const char *)document.data, (int)document.size, XML_TRUE) !=
        XML_STATUS_OK) {
        error_set(error, ERROR_FAILED, "the reply is malformed XML (%s)",
                  XML_ErrorString(XML_GetErrorCode(builder.parser)));
        xml_free(builder.root);
        builder.root = NULL;
    }
    XML_ParserFree(builder.parser);
    return builder.root;
}

void xml_free(struct xml *element) {
    if (element == NULL)
        return;
    array_each (child, &element->children)
        xml_free(*child);
    array_free(&element->children);
    buffer_free(&element->text);
    free(element->name);
    free(element);
}

struct xml *xml_find(const struct xml *element, const char *name) {
    for (size_t i = 0; element != NULL && i < element->children.count; i++) {
        struct xml *child = element->children.items[i];
        struct xml *found = strcmp(child->name, name) == 0 ? child : xml_find(child, name);
        if (found != NULL)
            return found;
    }
    return NULL;
}

const char *xml_text(const struct xml *element, const char *name) {
    struct xml *found = xml_find(element, name);
    return found != NULL ? buffer_text(&found->text) : "";
}

void xml_append_escaped(struct buffer *out, const char *text) {
    for (; *text != '\0'; text++) {
        if (strchr("<>&", *text) != NULL)
            buffer_printf(out, "&#%d;", *text);
        else
            buffer_append(out, text, 1);
    }
}
