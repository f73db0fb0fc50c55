#pragma once

#include "scheduler/graph/model.h"

/* Starts a ready task, or the gang it heads. If there is no room, nothing later in this round is
 * put where it would be in the way, so that large tasks and gangs get their turn. */
bool place(struct graph *graph, struct task *task);
