/* A tiny model as each downloader leaves it, with the record that the origin check reads. */
#ifndef PT_TESTS_FAULTS_DOWNLOAD_SAMPLES_H
#define PT_TESTS_FAULTS_DOWNLOAD_SAMPLES_H

enum download {
    HUB_CACHE,
    HUB_CACHE_WITHOUT_LINKS,
    LOCAL_DIR,
    GIT_INDEX_2,
    GIT_INDEX_3,
    GIT_INDEX_4,
    GIT_OBJECTS,
    OLLAMA,
    DOWNLOADS
};

/* Two tensors and a config. */
void write_tiny_pack(const char *folder);
/* Writes the folder "pack", which packtool opens as it is. */
void write_download_sample(enum download kind);

#endif
