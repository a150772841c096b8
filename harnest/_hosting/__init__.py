"""What the backends share that run under a framework's own runner, or inside a service."""
