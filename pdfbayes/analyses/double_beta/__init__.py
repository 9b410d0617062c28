"""The search for neutrinoless double beta decay: `pb.fit_double_beta`."""
