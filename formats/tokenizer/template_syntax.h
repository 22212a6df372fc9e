/* As much of Jinja's syntax as shows that a chat template was cut. */
#ifndef PT_FORMATS_TOKENIZER_TEMPLATE_SYNTAX_H
#define PT_FORMATS_TOKENIZER_TEMPLATE_SYNTAX_H

#include <stdbool.h>

/* Whether every tag ends, and every `if`, `for` and `macro` has its end. */
bool pt_template_is_closed(const char *text);
/* For one that a user gives: what is wrong with it, as the rest of a sentence; or NULL. */
const char *pt_find_template_fault(const char *text);

#endif
