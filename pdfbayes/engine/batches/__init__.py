"""Many fits of one model: `pb.batch`, `pb.toys`, and their storage, executors and studies."""
