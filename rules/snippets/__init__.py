"""Code that rules write into users' scripts. It must run on Python 2.7 and 3.7."""
