"""One decomposition prices every setting: spectra, filters, leave-one-out and selection."""
