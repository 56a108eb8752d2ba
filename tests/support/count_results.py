"""Prints how many tests a JUnit report holds, how many of them failed, and how many were skipped."""

import sys
from xml.etree import ElementTree

if __name__ == "__main__":
    suite = ElementTree.parse(sys.argv[1]).find("testsuite")
    print(suite.get("tests"), int(suite.get("failures")) + int(suite.get("errors")), suite.get("skipped"))
