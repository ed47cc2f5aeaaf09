"""The contract of a rule, and the three drivers that run any rule: stepped, fused and recorded."""
