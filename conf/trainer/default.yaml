# AdamW with warm-up and cosine decay.
max_epochs: null # as many as make `steps`, from `min_epochs` to 100
steps: 680
min_epochs: 10
optimizer: adamw # or adam, sgd, muon; auto is adamw, but from scratch muon at twice the rate
lr: 0.004
pretrained_lr_scale: 1.0 # for a pretrained backbone
freeze: 0 # how many of the backbone's first stages stop learning, or `all`
freeze_after: 0.0 # share of the epochs
lora: 0 # the rank of LoRA on a transformer backbone, which then stays frozen; it needs peft
weight_decay: 0.05
warmup: 0.08 # share of the steps
final_lr_scale: 0.01
lr_drops: null # shares of the steps at which the rate falls tenfold, in place of the cosine
gradient_clip: 10.0
ema: 0.99 # 0 turns the moving average off
start_scale: 0.5 # below 1, images grow from this share of image_size
validations: null # only the last so many epochs; by default about 13, mostly late ones
patience: 8 # validations with no gain before stopping early
accumulate_grad_batches: 1 # batches whose gradients add up to one step
accelerator: auto # or cpu, gpu, mps
precision: auto # the fastest that the hardware does natively; or 32-true, bf16-mixed, 16-mixed
cuda_graphs: false # compile the step with torch.compile: on one GPU, for YOLO and the timm classifiers
devices: 1 # processes that share each batch: GPUs, or parts of the CPU
workers: null # none on a CPU, up to 8 with a GPU
freeze_norms: false # BatchNorm keeps its statistics and scales
gentle: # in place of the above, unless typed, where `pretrained` is a run of this model and these classes; or null
  steps: 60
  optimizer: adamw
  lr: 0.0002
  weight_decay: 0.0
  start_scale: 1.0
  freeze_norms: true
  keeps_preprocessing: true # the run's image size, framing and colour correction
