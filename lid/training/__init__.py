"""Systems, their members, cross-validation and calibration."""
