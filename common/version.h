#pragma once

#define COPSE_RELEASE "0.2.0"
