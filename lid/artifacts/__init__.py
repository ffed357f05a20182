"""HDF5 files: the only code that touches h5py."""
