"""Derivatives and batching rules, written once for every autodiff framework.

A rule runs gradops' operations, and a few elementwise functions, through the framework. So it can
be differentiated and batched in its turn, to any order.
"""
