"""Run antsRegistration's arguments with ANTsPy, if there are any, and print ANTsPy's version.

It runs under the older Python that has ANTsPy, so it imports nothing of Ravenry's.
"""

import sys

if __name__ == "__main__":
    import ants

    if sys.argv[1:]:
        ants.registration(sys.argv[1:], None)
    print(ants.__version__)
