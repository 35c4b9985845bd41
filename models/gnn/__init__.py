"""The graph networks UGCN, UGAT, DGCN and DGAT."""
