"""Where the PyInstaller build starts.

HDPM does what may crash, such as reading a `.mat` file or trying the display, in a second Python. Here
`sys.executable` is this program, so it answers to the two command lines that HDPM gives Python.
"""

import runpy
import sys

match sys.argv[1:]:
    case ["-P", "-m", module, *arguments]:
        sys.argv[1:] = arguments
        runpy.run_module(module, run_name="__main__")
    case ["-P", "-c", code]:
        exec(code)
    case _:
        from hdpm_app.cli import main

        main()
