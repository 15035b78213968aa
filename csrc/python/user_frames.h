// Finds the line of the user's program that caused what this thread is doing.
#pragma once

#include <Python.h>

namespace openreg {

// Cheap to make and to keep. The code object is null if the line is unknown, and is never freed.
struct UserLine {
  PyCodeObject* code = nullptr;
  int instruction = 0;

  bool operator==(const UserLine&) const = default;
};

// `names` is a set of the top-level packages whose frames are not the user's.
void set_library_packages(PyObject* names);

// A new reference to the innermost frame of the user's, or null. An autograd thread has none of its
// own, so there it is the frame that called backward(). Needs the GIL.
PyFrameObject* user_frame();

// Takes the GIL, and runs no Python code.
UserLine user_line();

}  // namespace openreg
