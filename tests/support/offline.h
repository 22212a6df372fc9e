#ifndef PT_TESTS_SUPPORT_OFFLINE_H
#define PT_TESTS_SUPPORT_OFFLINE_H

/* Keeps this process and its children from the real Hub and from the user's token, even if packtool were to
 * ignore HF_HUB_OFFLINE. */
void stay_offline(void);

#endif
