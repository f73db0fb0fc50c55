#pragma once

#define COPSE_RELEASE "0.1.0"
