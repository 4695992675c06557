"""The baselines: what a competent researcher writes from the libraries' tutorials. Nothing here is slowed on purpose.

They repeat the product's logic, since that is what they are for. They share only its prepared data and its way of
cutting a picture's margins.
"""
