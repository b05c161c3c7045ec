def loss(x, checkpoint_dir, stop_step):
    for step in range(len(list(checkpoint_dir.iterdir())) + 1, stop_step + 1):
        (checkpoint_dir / f"step-{step}").write_text("saved\n")
        yield x + 1 / step
