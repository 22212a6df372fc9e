/* Which download a path lies in, by what is on disk. The pack need not open, nor have any weights left. */
#ifndef PT_PIPELINE_OPEN_DOWNLOAD_H
#define PT_PIPELINE_OPEN_DOWNLOAD_H

#include "pipeline/open/origin.h"

struct pt_download {
    struct pt_folder folder; /* that the path means */
    const char *where;       /* its path without links, from the root or from the top of its archive */
    const char *named;       /* the one file of it that was named or selected; may be NULL */
    bool is_ollama;

    /* Either may be NULL: a --local-dir download records no repository. */
    const char *repository, *commit;
    /* NULL unless a downloader keeps the folder. Then it is the folder's path in the repository, and is empty
     * or ends with a slash. */
    const char *inner;
    enum pt_keeper keeper;
    /* From the folder, and with a slash at its end: the cache's entry, the folder of the --local-dir records,
     * or .git. */
    const char *home;
};

/* Close it even if this fails. */
bool pt_find_download(struct pt_download *download, const char *path, const char *select,
                      struct pt_arena *arena);
void pt_close_download(struct pt_download *download);

#endif
