/* What users of other tools type, and what packtool calls it. */
#ifndef PT_CLI_OTHER_WORDS_H
#define PT_CLI_OTHER_WORDS_H

/* Each gives the advice for a word that packtool does not have, or NULL. */

const char *pt_advise_on_command(const char *word);
/* For a word after the last operand. */
const char *pt_advise_on_extra_word(const char *word);
/* A value after "=" does not count. */
const char *pt_advise_on_option(const char *argument);
/* For a value that the option has refused. */
const char *pt_advise_on_value(const char *option, const char *value);

#endif
