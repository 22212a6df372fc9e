/* The projector that goes back into one folder with a GGUF model. */
#ifndef PT_CLI_PROJECTOR_H
#define PT_CLI_PROJECTOR_H

#include "cli/command.h"

/* Opens the file of --mmproj, or else the model's own beside it. `projector` has no reader if there is none.
 * Start it zeroed, and free it in either case. */
bool pt_open_projector(struct pt_pack *projector, const struct pt_outcome *outcome);

#endif
