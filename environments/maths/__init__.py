"""The maths verifier: find the answer in a reply, then compare it with the gold one."""
