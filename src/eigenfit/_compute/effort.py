"""Every limit that trades accuracy for time. Changing one changes what "auto" chooses."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    # Exact solves and validation
    exact_rows: int = 5000  # also the size of the sample
    few_scored_rows: int = 2000  # left out in turn, where rows far outnumber functions
    scored_rows: int = 20_000  # where groups or repeated inputs bring in more than the sample
    scored_group_flops: float = 1e11
    variance_rows: int = 2000  # shape the error bars of a landmark fit
    copy_search_rows: int = 500_000  # the most among which rounded copies are sought
    examined_rows: int = 1000  # for signs of tracks and clusters
    huber_rounds: int = 5  # each chooses the settings anew
    huber_refits: int = 1  # between rounds, at fixed settings

    # The kernel search
    first_screen_rows: int = 400
    second_screen_rows: int = 1500  # the largest decomposition that is cheap enough to repeat
    refined_kernels: int = 3  # have their scale searched again on more rows
    finalists: int = 2
    finalist_flops: float = 2e11  # past this for a pass, only the leader meets all the rows

    # Learning a kernel
    fewest_learning_rows: int = 60  # for kernel="auto"
    learning_steps: tuple[int, int] = (20, 50)  # the fewest and most, for a pilot and again after
    learning_cells: int = 600_000  # rows × columns that batches are drawn from
    rows_per_step: int = 12
    pilot_batch_rows: int = 200
    learning_batch_rows: int = 360
    judging_rows: int = 800  # on which learned and fixed kernels are compared
    judged_rows: int = 200  # the fewest of those that some pilot is trained without
    rival_rows: int = 250  # on which the fixed kernels are searched for that comparison
    contested_rows: int = 1000  # up to this, a near tie is settled by their full search
    preview_rows: int = 2000  # on which the log target is compared with the plain one

    # Landmarks
    landmark_flops: float = 3e11
    fewest_landmarks: int = 1000
    most_landmarks: int = 4000
    whitened_flops: float = 5e10  # up to this, full whitening costs under a second

    # The local route
    neighbourhood_rows: tuple[int, ...] = (192, 256, 384, 512, 768, 1024, 1536, 2048)
    # For n rows in neighbourhoods of m, nm² up to the first is spent even if little is gained,
    # which helps in gaps. Past the second, m stays at `ample_rows`.
    local_flops: tuple[float, float] = (1e10, 2e11)
    ample_rows: int = 1024
    ridge_rows: int = 1000  # in the patches that tune the ridge

    # Random features
    screening_features_per_row: int = 8
    exact_effective_ridge_rows: int = 2500
    sampled_effective_ridge_rows: int = 1500
    practical_features: int = 200_000

    # Harmonics
    tested_harmonics: int = 2000
    widened_harmonics: int = 4000
    widened_flops: float = 1e11
    direct_degree: int = 100  # up to it, a given ridge gets the error bars of a direct solve
    searched_degree: int = 720

    # The network
    dense_eigenvector_rows: int = 5000
    krylov_rows: int = 16_000
    krylov_flops: float = 4e10  # n² r, for one product with the kernel
    most_directions: int = 1500
    projection_landmarks: int = 2000
    widest_network: int = 2**20
    width_error_share: float = 1 / 20  # of σ²r/n, which an automatic width may add to the risk
    pilot_networks: int = 4
    scored_activations: float = 5e8  # rows × width, to validate a wide network
