"""Request and response bodies, one module per subject. The examples form one sequence, in the order of /docs."""
