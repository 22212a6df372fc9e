#include "cli/progress.h"

#include "base/memory.h"
#include "cli/terminal.h"

#define FIRST_DRAW_SECONDS 0.3
#define REDRAW_SECONDS 0.1

void pt_progress_start(struct pt_progress *progress, const char *activity, bool quiet,
                       struct pt_findings *findings)
{
    const char *terminal = getenv("TERM");
    bool can_redraw = pt_terminal_width(stderr) > 0 && !(terminal && pt_equal(terminal, "dumb"));
    *progress = (struct pt_progress){.findings = findings,
                                     .activity = activity,
                                     .visible = !quiet && can_redraw,
                                     .last_drawn = pt_seconds_now() + FIRST_DRAW_SECONDS - REDRAW_SECONDS};
}

static void draw(struct pt_progress *progress, uint64_t done, double elapsed)
{
    double share = (double)done / (double)progress->total;
    uint64_t left = (uint64_t)(elapsed * (1 - share) / share + 0.5);
    struct pt_text line = {.findings = progress->findings};
    unsigned width = pt_terminal_width(stderr);
    pt_text_format(&line, "\r%s ", progress->activity);
    if (width >= 80)
        pt_draw_bar(&line, share, 20);
    pt_text_format(&line, " %3.0f%%", 100 * share);
    if (width >= 60)
        pt_text_format(&line, " of %s, %s/s, %u:%02u left", pt_short_bytes(progress->total).text,
                       pt_short_bytes((uint64_t)((double)done / elapsed)).text, (unsigned)(left / 60),
                       (unsigned)(left % 60));
    fprintf(stderr, "%s\033[K", pt_text_string(&line));
    fflush(stderr);
    pt_text_free(&line);
    progress->drawn = true;
}

bool pt_progress_update(void *context, uint64_t done, uint64_t total)
{
    struct pt_progress *progress = context;
    if (progress->visible) {
        double now = pt_seconds_now();
        if (total != progress->total) {
            progress->total = total;
            progress->phase_started = now;
        }
        if (done > 0 && now > progress->phase_started && now - progress->last_drawn >= REDRAW_SECONDS) {
            progress->last_drawn = now;
            draw(progress, done, now - progress->phase_started);
        }
    }
    return !pt_signal_was_caught();
}

void pt_progress_end(struct pt_progress *progress)
{
    if (progress->drawn) {
        fputs("\r\033[K", stderr);
        fflush(stderr);
    }
    progress->drawn = false;
}
