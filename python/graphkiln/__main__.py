"""The `graphkiln` command of an installed package."""

import os
import sys

from ._native import built_file


def main() -> None:
    if sys.argv[1:2] == ["serve"]:
        from ._serve import command

        sys.exit(command.main(sys.argv[2:]))
    driver = built_file("bin/graphkiln")
    os.execv(driver, [driver, *sys.argv[1:]])


if __name__ == "__main__":
    main()
