"""Gradient-boosted trees from histograms, for a batch of coalitions at once.

After Chen and Guestrin, XGBoost (KDD 2016), and Ke et al., LightGBM (NeurIPS 2017).
"""
