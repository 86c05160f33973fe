// Lets serving go ahead of training.
#pragma once

namespace gradwire::server {

// From now on the calling thread, and any that it starts, gives way to other threads as soon as
// they wake. On a busy core it still gets about a tenth of the time. Where the system refuses, it
// stays as it is.
void MoveThisThreadToBackground();

}  // namespace gradwire::server
