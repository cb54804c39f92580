//! Hardware memory models, and findings by source line.
