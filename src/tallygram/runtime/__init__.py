"""What every layer needs: errors, limits, kernels, threads, progress and memory."""
