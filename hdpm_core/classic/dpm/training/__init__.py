"""Training one DPM: the latent SVM, with sample sharing and outlier ablation."""
