"""Ways to solve (I + Σ N_c T_c'T_c) w = T'f for a batch of clips (Cumani et al. 2012)."""
