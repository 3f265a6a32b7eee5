"""The OpenCL C sources. A program is some defines, common.cl, and a few of the other files."""
