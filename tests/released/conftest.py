# A release's examples have tests of their own, which test_released_docs.py runs once their package is installed.
collect_ignore_glob = ["*/examples"]
